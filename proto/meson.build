subdir('codec')

wire = declare_dependency(
  dependencies: [base, codec, jansson],
  link_with: static_library('wire', 'wire/address.c', 'wire/certificate.c', 'wire/endpoint.c',
    'wire/header.c', 'wire/json_text.c', 'wire/network.c', 'wire/ring.c',
    dependencies: [base, jansson], gnu_symbol_visibility: 'hidden'))

subdir('dialects')
subdir('files')
subdir('recording')
