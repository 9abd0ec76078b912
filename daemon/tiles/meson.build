daemon_sources += files(
  'assembler.c',
  'assembly.c',
  'counter.c',
  'doubts.c',
  'matcher.c',
  'series.c',
  'whole.c',
)
