daemon_sources += files(
  'report.c',
  'restore.c',
  'set.c',
  'store.c',
)
