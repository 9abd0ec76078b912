/* Which stages cannot work after which. */
#ifndef FL_KERNELS_CHAIN_ORDER_H
#define FL_KERNELS_CHAIN_ORDER_H

#include "kernels/chain/chain.h"

/* Checks the chain's last link against those before it. Returns 0 or -EINVAL. */
int fl_order_check(const struct fl_chain *chain, struct fl_error *error);

#endif
