subdir('ctl')
