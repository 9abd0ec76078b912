fluorod_ctl = executable('fluorod-ctl',
  'calibrate.c', 'calibration.c', 'chain.c', 'command.c', 'drain.c', 'main.c', 'numbers.c', 'page.c',
  'record.c', 'reload.c', 'sets.c', 'snapshot.c', 'status.c', 'steering.c', 'table.c', 'timing.c',
  'keygen.c', 'load.c', 'overview.c', 'terminal.c', 'top.c', 'trace.c', 'usage.c',
  dependencies: [client, files_dep], install: true)
