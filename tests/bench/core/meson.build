executable('fluorod-bench-core', 'main.c', 'measures.c', dependencies: [rig, files_dep])
