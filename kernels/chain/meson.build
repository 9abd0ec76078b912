kernel_sources += files(
  'advice.c',
  'chain.c',
  'loaded_image.c',
  'option.c',
  'order.c',
  'region.c',
  'stage.c',
  'steering.c',
)
