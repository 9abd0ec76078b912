# The pages take their options from --help, so the programs have to run here, and sanitized ones do
# not start under every kernel.
if not meson.can_run_host_binaries() or get_option('b_sanitize') != 'none'
  subdir_done()
endif

python = find_program('python3')
client_commands = []
foreach name : ['', '_load', '_process', '_receive', '_send']
  client_commands += files('../../clients/python/fluorod' / name + '_command.py')
endforeach
programs = {
  'fluorod.8': fluorod,
  'fluorod-ctl.1': fluorod_ctl,
  'fluorod-sim.1': fluorod_sim,
  'fluorod-client.1': [python, files('client_help.py')],
}
foreach page, program : programs
  custom_target(page, input: page + '.in', output: page, capture: true,
    command: [python, files('generate.py'), '@INPUT@', meson.project_version(), program],
    depend_files: client_commands,
    install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[1])
endforeach
