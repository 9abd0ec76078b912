kernel_sources += files(
  'chain.c',
  'option.c',
  'order.c',
  'presets.c',
  'region.c',
  'regulation.c',
  'stage.c',
)
