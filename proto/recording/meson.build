recording = declare_dependency(
  dependencies: [files_dep, jansson],
  link_with: static_library('recording',
    'chunk.c', 'driver.c', 'goniometer.c', 'nexus.c', 'nxmx.c', 'objects.c', 'pages.c',
    'pixel_mask.c', 'staged.c', 'table.c', 'writer.c',
    dependencies: [files_libraries, files_dep, jansson], gnu_symbol_visibility: 'hidden'))
