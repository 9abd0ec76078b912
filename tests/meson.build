subdir('proto')
subdir('files')
subdir('core')
subdir('daemon')
subdir('clients')
subdir('ctl')
subdir('bench')
shared_module('jitter', 'harness/jitter.c', include_directories: root,
  dependencies: dependency('dl'))
if get_option('fuzz')
  subdir('fuzz')
endif
