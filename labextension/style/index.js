import '../../agentnb/render/run.css';
import './index.css';
