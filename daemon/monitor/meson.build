daemon_sources += files(
  'bottleneck.c',
  'figures.c',
  'health.c',
  'metrics.c',
  'monitoring.c',
  'systemd.c',
  'timing.c',
  'utilization.c',
  'warnings.c',
)
