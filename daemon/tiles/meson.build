daemon_sources += files(
  'assembler.c',
  'matcher.c',
  'series.c',
  'whole.c',
)
