// SPDX-License-Identifier: GPL-2.0

#include <linux/skbuff.h>
#include <net/dst.h>

__rust_helper struct sk_buff *rust_helper_alloc_skb(unsigned int size,
						    gfp_t priority)
{
	return alloc_skb(size, priority);
}

__rust_helper void *rust_helper_skb_put_data(struct sk_buff *skb,
					     const void *data, unsigned int len)
{
	return skb_put_data(skb, data, len);
}

__rust_helper bool rust_helper_skb_shared(const struct sk_buff *skb)
{
	return skb_shared(skb);
}

__rust_helper bool rust_helper_pskb_may_pull(struct sk_buff *skb,
					     unsigned int len)
{
	return pskb_may_pull(skb, len);
}

__rust_helper int rust_helper___skb_put_padto(struct sk_buff *skb,
					      unsigned int len,
					      bool free_on_error)
{
	return __skb_put_padto(skb, len, free_on_error);
}

__rust_helper unsigned int
rust_helper_skb_ip_summed_get(const struct sk_buff *skb)
{
	return skb->ip_summed;
}

__rust_helper void rust_helper_skb_ip_summed_set(struct sk_buff *skb,
						 unsigned int ip_summed)
{
	skb->ip_summed = ip_summed;
}

__rust_helper void rust_helper_skb_csum_valid_set(struct sk_buff *skb,
						  bool csum_valid)
{
	skb->csum_valid = csum_valid;
}

__rust_helper bool rust_helper_skb_pp_recycle_get(const struct sk_buff *skb)
{
	return skb->pp_recycle;
}

__rust_helper bool rust_helper_skb_encapsulation_get(const struct sk_buff *skb)
{
	return skb->encapsulation;
}

__rust_helper void rust_helper_skb_encapsulation_set(struct sk_buff *skb,
						     bool encapsulation)
{
	skb->encapsulation = encapsulation;
}

__rust_helper void
rust_helper___skb_reset_checksum_unnecessary(struct sk_buff *skb)
{
	__skb_reset_checksum_unnecessary(skb);
}

__rust_helper int rust_helper_pskb_trim_rcsum(struct sk_buff *skb,
					      unsigned int len)
{
	return pskb_trim_rcsum(skb, len);
}

__rust_helper void *rust_helper_skb_push_rcsum(struct sk_buff *skb,
					       unsigned int len)
{
	return skb_push_rcsum(skb, len);
}

__rust_helper bool rust_helper_skb_no_fcs_get(const struct sk_buff *skb)
{
	return skb->no_fcs;
}

__rust_helper void rust_helper_skb_tx_timestamp(struct sk_buff *skb)
{
	skb_tx_timestamp(skb);
}

__rust_helper void rust_helper_skb_reserve(struct sk_buff *skb, int len)
{
	skb_reserve(skb, len);
}

__rust_helper void rust_helper_skb_metadata_set(struct sk_buff *skb,
						u8 meta_len)
{
	skb_metadata_set(skb, meta_len);
}

__rust_helper void rust_helper_skb_mark_for_recycle(struct sk_buff *skb)
{
	skb_mark_for_recycle(skb);
}

__rust_helper void rust_helper_skb_add_rx_frag(struct sk_buff *skb, int i,
					       struct page *page, int off,
					       int size, unsigned int truesize)
{
	skb_add_rx_frag(skb, i, page, off, size, truesize);
}

__rust_helper struct page *rust_helper_skb_frag_page(const skb_frag_t *frag)
{
	return skb_frag_page(frag);
}

__rust_helper int rust_helper_skb_cow_head(struct sk_buff *skb,
					   unsigned int headroom)
{
	return skb_cow_head(skb, headroom);
}

__rust_helper struct dst_entry *rust_helper_skb_dst(const struct sk_buff *skb)
{
	return skb_dst(skb);
}

__rust_helper void rust_helper_skb_dst_drop(struct sk_buff *skb)
{
	skb_dst_drop(skb);
}

__rust_helper void rust_helper_skb_dst_set(struct sk_buff *skb,
					   struct dst_entry *dst)
{
	skb_dst_set(skb, dst);
}

__rust_helper void rust_helper_skb_set_inner_protocol(struct sk_buff *skb,
						      __be16 protocol)
{
	skb_set_inner_protocol(skb, protocol);
}

__rust_helper void rust_helper_skb_set_inner_mac_header(struct sk_buff *skb,
							int offset)
{
	skb_set_inner_mac_header(skb, offset);
}

__rust_helper void rust_helper_skb_ignore_df_set(struct sk_buff *skb,
						 bool ignore_df)
{
	skb->ignore_df = ignore_df;
}

__rust_helper void *rust_helper___skb_push(struct sk_buff *skb,
					   unsigned int len)
{
	return __skb_push(skb, len);
}

__rust_helper unsigned int
rust_helper_skb_pkt_type_get(const struct sk_buff *skb)
{
	return skb->pkt_type;
}

__rust_helper bool rust_helper_skb_mac_header_was_set(const struct sk_buff *skb)
{
	return skb_mac_header_was_set(skb);
}

__rust_helper int rust_helper_skb_mac_offset(const struct sk_buff *skb)
{
	return skb_mac_offset(skb);
}

__rust_helper struct sk_buff *rust_helper_skb_share_check(struct sk_buff *skb,
							  gfp_t priority)
{
	return skb_share_check(skb, priority);
}

__rust_helper void rust_helper_skb_orphan(struct sk_buff *skb)
{
	skb_orphan(skb);
}

__rust_helper int rust_helper_skb_orphan_frags_rx(struct sk_buff *skb,
						  gfp_t gfp_mask)
{
	return skb_orphan_frags_rx(skb, gfp_mask);
}

__rust_helper void rust_helper_skb_reset_redirect(struct sk_buff *skb)
{
	skb_reset_redirect(skb);
}

__rust_helper void rust_helper_skb_clear_hash(struct sk_buff *skb)
{
	skb_clear_hash(skb);
}

__rust_helper u32 rust_helper_skb_get_hash(struct sk_buff *skb)
{
	return skb_get_hash(skb);
}

__rust_helper void
rust_helper_skb_set_hash(struct sk_buff *skb,
			 u32 hash,
			 enum pkt_hash_types type)
{
	skb_set_hash(skb, hash, type);
}

__rust_helper void rust_helper_skb_reset_inner_headers(struct sk_buff *skb)
{
	skb_reset_inner_headers(skb);
}

__rust_helper void rust_helper_skb_no_fcs_set(struct sk_buff *skb, bool no_fcs)
{
	skb->no_fcs = no_fcs;
}

__rust_helper void
rust_helper_skb_postpull_rcsum(struct sk_buff *skb,
			       const void *start,
			       unsigned int len)
{
	skb_postpull_rcsum(skb, start, len);
}

__rust_helper void rust_helper_skb_reset_network_header(struct sk_buff *skb)
{
	skb_reset_network_header(skb);
}

__rust_helper int rust_helper_skb_unclone(struct sk_buff *skb, gfp_t priority)
{
	return skb_unclone(skb, priority);
}
