daemon_sources += files(
  'backlog.c',
  'device_decoder.c',
  'input.c',
  'masks.c',
  'tile.c',
  'unpack.c',
)
