daemon_sources += files(
  'backlog.c',
  'input.c',
  'masks.c',
  'unpack.c',
)
