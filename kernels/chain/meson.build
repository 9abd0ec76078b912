kernel_sources += files(
  'advice.c',
  'chain.c',
  'loaded_image.c',
  'expression.c',
  'expression_code.c',
  'option.c',
  'order.c',
  'region.c',
  'stage.c',
  'steering.c',
)
