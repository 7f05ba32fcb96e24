// The panels "Where to post" and "Trending".

import { formatDate, formatPercent, h, render } from "./common.js";

export function renderCommunities(node, { communities, note }, onSelect) {
  if (!communities.length) return render(node, h("p.empty", note));
  render(
    node,
    h("p.hint", "The communities that this story fits, rated from 0 to 100 by how well it fits and how it would rank among their posts."),
    h("ul.effects", communities.map(({ subreddit, probability, lift, suitability }) => h(
      "li",
      h("span", h("button.link", { onclick: () => onSelect(subreddit) }, subreddit), h("span.caption", ` ${formatPercent(probability)} chance, ${lift.toFixed(1)}× the usual`)),
      h("span.meter", h("i", { "--size": suitability / 100 })),
      h("b", Math.round(suitability)),
    ))),
  );
}

export function renderTrending(node, { terms, current, note, data_ends: cutoffs }) {
  if (!terms.length) return render(node, h("p.empty", note));
  const hint = current
    ? "What drew attention in the seven days before, strongest first."
    : `There is no data for this time. These are from the week to ${formatDate(cutoffs.trends)}, and do not count for a draft.`;
  const chips = terms.map((term) => h("li", { "--size": current ? term.strength : 0, title: `Spiked on ${formatDate(term.spiked)}` }, term.term));
  render(node, h("p.hint", hint), h("ul.chips", chips));
}
