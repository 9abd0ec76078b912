executable('files-dump', 'dump.c', dependencies: files_dep)
