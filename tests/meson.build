subdir('proto')
subdir('files')
subdir('core')
subdir('daemon')
subdir('clients')
subdir('bench')
if get_option('fuzz')
  subdir('fuzz')
endif
