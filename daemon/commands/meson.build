daemon_sources += files(
  'calibrate.c',
  'defects.c',
  'edits.c',
  'record.c',
  'reload.c',
  'sets.c',
  'snapshot.c',
  'stages.c',
  'status.c',
  'steering.c',
  'timing.c',
  'trace.c',
)
