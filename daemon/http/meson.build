subdir('page')

daemon_sources += files(
  'api.c',
  'encoder.c',
  'exchange.c',
  'guard.c',
  'http.c',
  'listener.c',
  'monitoring.c',
  'peers.c',
  'previews.c',
  'routes.c',
)
