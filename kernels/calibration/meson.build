kernel_sources += files(
  'burst.c',
  'calibration.c',
  'clipping.c',
  'defects.c',
  'layout.c',
  'loaded.c',
  'patches.c',
  'reference.c',
  'response.c',
  'spectrum.c',
)
