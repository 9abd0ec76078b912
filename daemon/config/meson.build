daemon_sources += files(
  'access.c',
  'check.c',
  'config.c',
  'endpoints.c',
  'http_address.c',
  'key.c',
  'references.c',
)
