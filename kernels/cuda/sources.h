/* The text of specialized.cu and of all that it includes, for the compiler at run time. The build
 * makes the definition with tools/embed_sources.py. */
#ifndef FL_KERNELS_CUDA_SOURCES_H
#define FL_KERNELS_CUDA_SOURCES_H

struct fl_cuda_sources {
    const char *digest; /* of them all */
    int count;
    const char *const *names, *const *texts;
};

extern const struct fl_cuda_sources fl_cuda_sources;

#endif
