executable('files-dump', 'dump.c', dependencies: files_dep)
executable('files-record', 'record.c', dependencies: recording,
  link_args: ['-Wl,--wrap=pwrite64', '-Wl,--wrap=ftruncate64', '-Wl,--wrap=fallocate64'])
