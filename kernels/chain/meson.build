kernel_sources += files(
  'advice.c',
  'chain.c',
  'option.c',
  'order.c',
  'region.c',
  'stage.c',
)
