subdir('lib')
subdir('ctl')
subdir('sim')
