import '../../agentnb/render/run.css';
import '../../agentnb/render/live.css';
import './index.css';
