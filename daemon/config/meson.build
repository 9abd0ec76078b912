daemon_sources += files(
  'access.c',
  'config.c',
  'http_address.c',
  'key.c',
  'references.c',
)
