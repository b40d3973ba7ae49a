// SPDX-License-Identifier: GPL-2.0

#include <net/page_pool/helpers.h>

__rust_helper void rust_helper_page_pool_put_full_page(struct page_pool *pool,
						       struct page *page,
						       bool allow_direct)
{
	page_pool_put_full_page(pool, page, allow_direct);
}

__rust_helper dma_addr_t
rust_helper_page_pool_get_dma_addr(const struct page *page)
{
	return page_pool_get_dma_addr(page);
}

__rust_helper void *rust_helper_page_address(const struct page *page)
{
	return page_address(page);
}

__rust_helper struct page *rust_helper_virt_to_head_page(const void *addr)
{
	return virt_to_head_page(addr);
}

__rust_helper void rust_helper_page_pool_fragment_page(struct page *page,
						       long nr)
{
	page_pool_fragment_page(page, nr);
}
