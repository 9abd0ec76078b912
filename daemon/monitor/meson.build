daemon_sources += files(
  'bottleneck.c',
  'diagnosis.c',
  'effort.c',
  'health.c',
  'metrics.c',
  'watch.c',
)
