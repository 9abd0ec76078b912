ctl_link = declare_dependency(
  dependencies: admission,
  link_with: static_library('ctl-link', 'link.c', dependencies: admission))

fluorod_ctl = executable('fluorod-ctl',
  'calibrate.c', 'calibration.c', 'chain.c', 'command.c', 'drain.c', 'main.c', 'numbers.c', 'page.c',
  'record.c', 'reload.c', 'sets.c', 'snapshot.c', 'status.c', 'steering.c', 'table.c', 'timing.c',
  'keygen.c', 'load.c', 'overview.c', 'terminal.c', 'top.c', 'trace.c', 'usage.c',
  dependencies: [ctl_link, files_dep], install: true)
