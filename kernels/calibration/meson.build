kernel_sources += files(
  'burst.c',
  'calibration.c',
  'clipping.c',
  'crop.c',
  'defects.c',
  'jungfrau.c',
  'layout.c',
  'loaded.c',
  'patches.c',
  'reference.c',
  'response.c',
  'spectrum.c',
)
