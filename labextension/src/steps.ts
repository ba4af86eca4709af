/** The comment by which an inserted cell names its step, as agentnb/cell/step_comment.py writes it. */

export interface StepComment {
  step: string;
  /** The checksum of the code under it, as that was inserted. */
  version: string;
  /** Whether that code is no longer what was inserted. */
  edited: boolean;
  /** The first words of the task that it was written for. */
  title: string;
}

const COMMENT = /^\s*# agentnb step (\w+)\.(?:\w+_)?(\w+)\b(.*)\n?/;

export function stepComment(source: string): StepComment | undefined {
  const [, step, version, title = ''] = COMMENT.exec(source) ?? [];
  return step && version
    ? { step, version, title, edited: versionOf(withoutComment(source)) !== version }
    : undefined;
}

export function withoutComment(source: string): string {
  return source.replace(COMMENT, '');
}

function versionOf(code: string): string {
  const bytes = new TextEncoder().encode(code.trim());
  return bytes.reduce((sum, byte) => (sum * 256 + byte) % 16_777_213, 0).toString(16);
}
