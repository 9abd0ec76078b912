# fluorod-ctl knows the daemon's commands, figures and stages from this, and links none of its code.
# The sanitizers of gcc 12 and clang 14 crash at start under the address randomisation of newer kernels.
launcher = []
if get_option('b_sanitize') != 'none' and run_command('setarch', '-R', 'true', check: false).returncode() == 0
  launcher = ['setarch', '-R']
endif
description = custom_target('description', output: 'description.json', capture: true,
  command: [launcher, fluorod, '--describe'])
embed = [find_program('python3'), files('../../tools/embed.py'), '@OUTPUT@', '@INPUT@']
embedded_description = custom_target('embedded-description', input: description, output: 'embedded.c',
  command: embed)

ctl_sources = files(
  'call.c', 'commands.c', 'description.c', 'main.c', 'members.c', 'table.c', 'usage.c',
  'calibration.c', 'numbers.c', 'overview.c', 'terminal.c',
  # The handlers.
  'calibrate.c', 'chain.c', 'drain.c', 'image.c', 'keygen.c', 'load.c', 'page.c', 'record.c',
  'reload.c', 'set.c', 'sets.c', 'snapshot.c', 'stages.c', 'status.c', 'timing.c', 'top.c', 'trace.c')
fluorod_ctl = executable('fluorod-ctl', ctl_sources, embedded_description,
  dependencies: [client, files_dep], install: true)
