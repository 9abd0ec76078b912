#include "streams/nvtx.h"

#ifdef FL_HAVE_CUDA
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static nvtxDomainHandle_t domain;

static void create_domain(void)
{
    domain = nvtxDomainCreateA("fluorod");
}

void fl_nvtx_begin(const char *name, int64_t frame)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_domain);
    const nvtxEventAttributes_t attributes = {
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .payloadType = NVTX_PAYLOAD_TYPE_INT64,
        .payload.llValue = frame,
        .messageType = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii = name,
    };
    nvtxDomainRangePushEx(domain, &attributes);
}

void fl_nvtx_end(void)
{
    nvtxDomainRangePop(domain);
}
#endif
