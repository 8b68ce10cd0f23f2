import { useApp } from "../state/context";

export function Brand() {
  const { backend } = useApp();
  return (
    <a class="brand" {...(backend.hasStartPage && { href: "#", title: "Start page" })}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <rect x="0" y="11.5" width="16" height="4" rx="1" fill="#dc4a12" />
        <rect x="2" y="6.5" width="10" height="4" rx="1" fill="#f5832a" />
        <rect x="5" y="1.5" width="4" height="4" rx="1" fill="#fbbf3c" />
      </svg>
      Flarewalk
    </a>
  );
}
