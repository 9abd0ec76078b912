kernel_sources += files('defects.c', 'layout.c', 'loaded.c', 'plateau.c', 'survey.c')
