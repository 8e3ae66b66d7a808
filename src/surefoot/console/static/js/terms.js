// The terms on which a request is decided: who may, how many must, what may change, what is left.

import { el, section } from "./dom.js";
import { count, digits, duration, label, names, requestLink, when } from "./words.js";

export function terms(request) {
  const { kind, quorum, tiered, editable, escalates_at, escalates_to, escalated } = request;
  const isApproval = kind === "approval";
  const joining = escalates_to.length
    ? `${names(escalates_to)} may decide too`
    : "it is raised again";
  const lines = [
    isApproval &&
      tiered &&
      `These details need ${count(quorum, "approval")}. Other details may need more, or fewer.`,
    escalates_at &&
      (escalated
        ? ["Escalated ", when(escalates_at), escalates_to.length ? `, so ${joining}.` : "."]
        : ["It escalates ", when(escalates_at), `, and then ${joining}.`]),
    isApproval && (editable === false || editable.length === 0) && "Nothing may be edited.",
    isApproval && editable.length > 0 && `Only ${names(editable.map(label))} may be edited.`,
  ].filter(Boolean);
  return (
    lines.length > 0 &&
    section(
      "Terms",
      el(
        "ul.card.padded.terms",
        lines.map((line) => el("li", line)),
      ),
    )
  );
}

export function twinNotice(twins, total) {
  const link = ({ run_id, id, name, requested_at }) =>
    el(
      "li",
      el("a", { href: requestLink(run_id, id) }, `${label(name)}, `, el("bdi", run_id)),
      " ",
      when(requested_at),
    );
  const others = total > 1 ? `${digits(total)} other open requests are` : "Another open request is";
  return (
    total > 0 &&
    el(
      "div.notice.warn",
      el("strong", `${others} for the very same thing.`),
      " If more than one is approved, it may be done more than once.",
      el("ul.ids", twins.map(link)),
    )
  );
}

/** Short enough to stand beside the button that approves. */
export function quotaWarning(quotas) {
  const over = quotas.filter(({ amount, fits }) => !fits && amount !== null);
  const shortfall = ({ name, amount, left }) =>
    ` It takes ${grouped(amount)}, and “${label(name)}” has ${grouped(left)} left.`;
  return (
    over.length > 0 &&
    el(
      "p.notice.bad",
      { role: "status" },
      el("strong", "Over quota."),
      over.map(shortfall),
      " It will not be done unless there is room.",
    )
  );
}

export function quotaList(quotas) {
  const tile = ({ name, key, amount, limit, left, fits, per_seconds }) => {
    const share = Number(limit) && 1 - Number(left) / Number(limit);
    const takes =
      amount === null ? "What this takes is not known." : `This takes ${grouped(amount)}.`;
    return el(
      "div.card.tile",
      el("h3", `${label(name)}${key === null ? "" : `, for ${key}`}`),
      el(
        "p",
        el("strong", grouped(left)),
        el("span.hint", ` left of ${grouped(limit)} in any ${duration(1000 * per_seconds)}`),
      ),
      el("div.meter", el(fits ? "span.good" : "span.bad", { style: { width: `${100 * share}%` } })),
      el(
        fits ? "p.hint" : "p.state.bad",
        takes,
        !fits && " It will not be done unless there is room.",
      ),
    );
  };
  return quotas.length > 0 && section("Quota", el("div.tiles", quotas.map(tile)));
}

/** With every digit, which a number would not keep. */
function grouped(decimal) {
  return decimal.replace(/^\d+/, (whole) => digits(BigInt(whole)));
}
