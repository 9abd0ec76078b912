daemon_sources += files(
  'backlog.c',
  'device_decoder.c',
  'input.c',
  'masks.c',
  'unpack.c',
)
