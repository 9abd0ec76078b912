kernel_sources += files('defects.c', 'layout.c', 'survey.c')
