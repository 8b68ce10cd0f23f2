import { useProfile } from "../state/context";
import type { Metric } from "../wire";

/** Shows what stands between backticks as code. */
export function Prose({ text }: { text: string }) {
  return (
    <>
      {text.split("`").map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}
    </>
  );
}

/** Says so if a metric's figures are estimated or biased. */
export function Caveat({ metric }: { metric: Metric }) {
  const { overview } = useProfile();
  const text = overview.caveats.find(([of]) => of === metric)?.[1];
  return text ? (
    <p class="caveat" title={text}>
      <Prose text={text} />
    </p>
  ) : null;
}
