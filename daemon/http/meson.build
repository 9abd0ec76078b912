subdir('page')

daemon_sources += files(
  'access.c',
  'api.c',
  'encoder.c',
  'exchange.c',
  'http.c',
  'listener.c',
  'peers.c',
  'previews.c',
  'routes.c',
)
