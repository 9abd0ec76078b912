daemon_sources += files(
  'census.c',
  'coverage.c',
  'endings.c',
  'ledger.c',
  'numbering.c',
  'runs.c',
)
