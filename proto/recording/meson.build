recording = declare_dependency(
  dependencies: files_dep,
  link_with: static_library('recording',
    'chunk.c', 'driver.c', 'nexus.c', 'objects.c', 'pages.c', 'staged.c', 'table.c', 'writer.c',
    dependencies: [files_libraries, files_dep], gnu_symbol_visibility: 'hidden'))
