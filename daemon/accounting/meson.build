daemon_sources += files(
  'coverage.c',
  'ends.c',
  'ledger.c',
  'numbering.c',
  'series.c',
  'tracker.c',
)
