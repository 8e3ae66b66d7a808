// What people have rejected before, for whoever retries a run or is asked again.

import { el, folded } from "./dom.js";
import { isEmpty, previewOf } from "./values.js";
import { headline, outcome, requestLink, runLink, when } from "./words.js";

/** For a request in a retry or a fork. */
export function sourceNotice(source) {
  if (!source) return null;
  const { run_id, is_retry, rejections, missing_runs } = source;
  return el(
    `div.notice.${rejections.length ? "bad" : "plain"}`,
    rejections.length > 0 && el("strong", "A request like this was rejected before. "),
    `This run is a ${is_retry ? "retry" : "fork"} of `,
    el("a", { href: runLink(run_id) }, el("bdi", run_id)),
    ".",
    missing_runs > 0 && " Temporal no longer keeps all that was decided before it.",
    rejectionList(rejections),
  );
}

/** For the confirmation of a run's retry. */
export function retryWarning({ stop_reason, rejections }) {
  return (
    stop_reason === "rejected" &&
    el(
      "div.notice.warn",
      el("strong", "This run stopped at a step that was rejected."),
      " A retry tries that step again, and asks again for any approval that it needs.",
      rejectionList(rejections),
    )
  );
}

function rejectionList(rejections) {
  const row = ({ run_id, id, by, at, reason, preview, ...request }) =>
    el(
      "li",
      el("a", { href: requestLink(run_id, id) }, el("bdi", headline(request))),
      `. ${outcome("rejected", by ? [by] : [])} `,
      when(at),
      reason ? [": “", el("bdi", reason), "”"] : ", with no reason given.",
      !isEmpty(preview) && previewOf(preview),
    );
  return rejections.length > 0 && folded(el("ul.ids"), rejections.toReversed(), row, 3);
}
