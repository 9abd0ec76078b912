daemon_sources += files(
  'backlog.c',
  'input.c',
  'intake.c',
  'series.c',
  'unpack.c',
)
