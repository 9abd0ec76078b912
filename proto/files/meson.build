files_libraries = [
  base,
  codec,
  jansson,
  dependency('expat', include_type: 'system'),
  dependency('hdf5', language: 'c', include_type: 'system'),
  dependency('libpng', include_type: 'system'),
  dependency('libtiff-4', version: '>= 4.5', include_type: 'system'),
  dependency('libzip', include_type: 'system'),
  dependency('zlib', include_type: 'system'),
]

files_dep = declare_dependency(
  dependencies: base,
  link_with: static_library('files',
    'archive.c', 'areadetector.c', 'bpm.c', 'file.c', 'hdf5.c', 'hdf5_objects.c', 'hdf5_written.c',
    'his.c', 'jungfrau.c', 'layout.c', 'libhdf5.c', 'libtiff.c', 'list.c', 'matrix.c', 'nexus_facts.c',
    'nexus_find.c', 'npy.c', 'origin.c', 'pixel_set.c', 'raw.c', 'recognise.c', 'rects.c',
    'reference.c', 'sample.c', 'sheet.c', 'spec.c', 'stack.c', 'stack_check.c', 'text.c', 'tiff.c',
    'tiff_planes.c', 'words.c', 'write.c',
    dependencies: files_libraries, gnu_symbol_visibility: 'hidden'))
