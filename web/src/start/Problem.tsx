import { Prose } from "../components/Caveat";

export function Problem({ text }: { text: string }) {
  return text ? (
    <p class="problem" role="alert">
      <Prose text={text} />
    </p>
  ) : null;
}
