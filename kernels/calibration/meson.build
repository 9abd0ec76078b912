kernel_sources += files(
  'calibration.c',
  'defects.c',
  'layout.c',
  'loaded.c',
  'plateau.c',
  'reference.c',
  'response.c',
  'survey.c',
)
