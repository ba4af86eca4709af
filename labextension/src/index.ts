import type { JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import {
  EditorExtensionRegistry,
  IEditorExtensionRegistry,
  IEditorLanguageRegistry
} from '@jupyterlab/codemirror';
import { INotebookTracker } from '@jupyterlab/notebook';
import { type IRenderMime, IRenderMimeRegistry } from '@jupyterlab/rendermime';
import { IStatusBar } from '@jupyterlab/statusbar';

import { addCommands, CATEGORY } from './commands';
import { agentCells } from './highlight';
import { connect } from './kernel';
import { listen } from './live';
import { NOTICE_TYPE, NoticeRenderer } from './notices';
import { MIME_TYPE } from './outputs';
import { recoverRuns } from './recover';
import { RunRenderer } from './renderer';
import { SandboxStatus } from './status';

const runs: JupyterFrontEndPlugin<void> = {
  id: 'jupyter-agentnb:runs',
  description: 'Draws runs, with buttons to insert their code.',
  autoStart: true,
  requires: [IRenderMimeRegistry, INotebookTracker],
  activate: (app, registry: IRenderMimeRegistry, notebooks: INotebookTracker) => {
    const factory: IRenderMime.IRendererFactory = {
      safe: true,
      mimeTypes: [MIME_TYPE],
      createRenderer: ({ sanitizer }) => new RunRenderer(sanitizer, notebooks)
    };
    registry.addFactory(factory, 10); // ahead of text/html
    registry.addFactory(
      {
        safe: true,
        mimeTypes: [NOTICE_TYPE],
        createRenderer: ({ sanitizer }) => new NoticeRenderer(sanitizer, notebooks)
      },
      10
    );
    listen(notebooks);
    connect(notebooks);
    recoverRuns(app, notebooks);
  }
};

const cells: JupyterFrontEndPlugin<void> = {
  id: 'jupyter-agentnb:cells',
  description: 'Makes and highlights %%agent and %%check cells.',
  autoStart: true,
  requires: [INotebookTracker, IEditorExtensionRegistry, IEditorLanguageRegistry],
  optional: [ICommandPalette],
  activate: async (
    app,
    notebooks: INotebookTracker,
    extensions: IEditorExtensionRegistry,
    languages: IEditorLanguageRegistry,
    palette: ICommandPalette | null
  ) => {
    const python = (await languages.getLanguage('text/x-ipython'))?.support?.language;
    if (!python) {
      throw new Error('agentnb needs the editor to know Python. Enable @jupyterlab/codemirror-extension.');
    }
    const highlighting = agentCells(python);
    extensions.addExtension({
      name: 'jupyter-agentnb:highlight',
      factory: ({ inline, model }) =>
        inline
          ? EditorExtensionRegistry.createImmutableExtension(highlighting(model.sharedModel.getSource()))
          : null
    });
    addCommands(app, notebooks, palette);
  }
};

const sandbox: JupyterFrontEndPlugin<void> = {
  id: 'jupyter-agentnb:sandbox',
  description: "Shows and stops the current kernel's sandbox.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [IStatusBar, ICommandPalette],
  activate: (app, notebooks: INotebookTracker, bar: IStatusBar | null, palette: ICommandPalette | null) => {
    const item = new SandboxStatus(notebooks, app.serviceManager.serverSettings);
    const isInFront = () => app.shell.currentWidget === notebooks.currentWidget;
    app.shell.currentChanged?.connect(() => item.changed.emit());
    bar?.registerStatusItem(sandbox.id, {
      item,
      align: 'left',
      rank: 2,
      isActive: () => item.isRelevant && isInFront(),
      activeStateChanged: item.changed
    });
    app.commands.addCommand('agentnb:stop-sandbox', {
      label: 'Stop the sandbox',
      isEnabled: () => item.sandbox !== undefined && isInFront(),
      execute: () => (isInFront() ? item.stop() : undefined)
    });
    palette?.addItem({ command: 'agentnb:stop-sandbox', category: CATEGORY });
  }
};

export default [runs, cells, sandbox];
