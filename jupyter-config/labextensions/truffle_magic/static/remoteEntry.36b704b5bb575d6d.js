(() => {
let scope;
(window._JUPYTERLAB ??= {})["truffle_magic"] = {
  init(shared) { scope = shared; },
  async get() {
    const loaded = {}, module = {}, require = (name) => loaded[name];
    await Promise.all(["@jupyterlab/apputils","@jupyterlab/coreutils","@jupyterlab/notebook","@jupyterlab/rendermime","@jupyterlab/services","@jupyterlab/ui-components","@lumino/signaling","@lumino/widgets"].map(async (name) => {
      loaded[name] = (await Object.values(scope[name])[0].get())();
    }));
    "use strict";var P=Object.defineProperty;var be=Object.getOwnPropertyDescriptor;var we=Object.getOwnPropertyNames;var Ce=Object.prototype.hasOwnProperty;var xe=(i,e)=>{for(var t in e)P(i,t,{get:e[t],enumerable:!0})},ke=(i,e,t,o)=>{if(e&&typeof e=="object"||typeof e=="function")for(let n of we(e))!Ce.call(i,n)&&n!==t&&P(i,n,{get:()=>e[n],enumerable:!(o=be(e,n))||o.enumerable});return i};var Ie=i=>ke(P({},"__esModule",{value:!0}),i);var Xe={};xe(Xe,{default:()=>Qe});module.exports=Ie(Xe);var _=require("@jupyterlab/apputils"),he=require("@jupyterlab/notebook"),ge=require("@jupyterlab/rendermime"),me=require("@jupyterlab/ui-components");var $=require("@lumino/widgets");function g(i,e,...t){let o=document.createElement(i);return o.className=e,o.append(...t),o}var A="application/vnd.truffle.controls.v2+json",E="truffle_link";function m(i){return i.metadata?.[E]}var Me=50,k=new Map,I=class i{constructor(e,t){this.run=e;let{input:o}=this;o.autocomplete="off",o.dataset.lmSuppressShortcuts="true",o.oninput=()=>{let n=t(),s=n?.panel.content.widgets.find(({node:r})=>r.contains(o));n&&(this.origin={follower:n,cell:s})},o.onkeydown=n=>{n.key!=="Enter"||n.isComposing||(n.preventDefault(),n.stopPropagation(),this.send())}}run;input=g("input","");node=g("label","truffle-steering",this.input);origin;hadFocus=!1;static of(e,t){let o=k.get(e)??new i(e,t);return k.set(e,o),o}showIn(e,t){this.input.placeholder=this.input.ariaLabel=t,this.node.parentNode!==e&&e.replaceChildren(this.node)}noteFocus(){this.hadFocus=document.activeElement===this.input}leave(e){this.node.parentNode===e&&this.node.remove(),setTimeout(()=>{this.node.parentNode?this.hadFocus&&this.input.focus({preventScroll:!0}):(k.delete(this.run),this.moveDraftToCell()),this.hadFocus=!1},Me)}async send(){let{input:e,run:t}=this,o=e.value;o.trim()&&(e.value="",!(await this.origin?.follower.link?.ask({type:"steer",run:t,text:o}))?.taken&&(e.value=`${o} ${e.value}`.trim(),k.has(t)||this.moveDraftToCell()))}moveDraftToCell(){let{input:e,origin:t}=this;if(!e.value.trim()||!t||t.follower.panel.isDisposed)return;let o=t.follower.panel.content,s=o.widgets.findIndex(d=>d===t.cell)+1||o.widgets.length,r=`%%agent
${e.value}`;e.value="",o.model?.sharedModel.insertCell(s,{cell_type:"code",source:r});let l=o.widgets[s];!this.hadFocus||!l||(o.activeCellIndex=s,l.ready.then(()=>{o.mode="edit",l.editor?.focus(),l.editor?.setCursorPosition({line:1,column:l.editor.getLine(1)?.length??0})}))}};function z(i){return{safe:!0,mimeTypes:[A],defaultRank:-100,createRenderer:()=>new L(i)}}var L=class extends $.Widget{constructor(t){super();this.find=t;this.button.title="Stop this cell and all that it started",this.input.autocomplete="off"}find;button=g("button","truffle-stop jp-mod-styled");prompt=g("span","jp-Stdin-prompt");input=g("input","jp-Stdin-input");box=g("label","truffle-question",this.prompt,this.input);choices=g("div","truffle-choices");steering;renderModel(t){let{run:o,button:n,question:s,steering:r}=t.data[A];return n?this.showButton(o,n):s?this.showQuestion(o,s):r&&(this.steering=I.of(o,()=>this.find(o)),this.steering.showIn(this.node,r)),Promise.resolve()}dispose(){this.isDisposed||(this.node.isConnected&&this.steering?.noteFocus(),this.steering?.leave(this.node)),super.dispose()}onBeforeDetach(){this.steering?.noteFocus()}showButton(t,o){this.button.textContent=o.label,this.button.onclick=()=>this.find(t)?.stop(t,o),this.button.parentNode||this.node.replaceChildren(this.button)}showQuestion(t,o){let{number:n,prompt:s,secret:r,waiting:l,approval:d}=o,{input:a}=this,c=r?"password":"text";a.type!==c&&(a.value=""),a.type=c,a.placeholder=s?"":"Type a line for the command",d&&(a.placeholder="Reason to refuse"),a.ariaLabel=s||a.placeholder,this.prompt.textContent=s;let p=(f,y=!1)=>{this.find(t)?.link?.ask({type:"answer",run:t,question:n,text:f,refuses:y}),a.value=""};a.onkeydown=f=>{f.key!=="Enter"||f.isComposing||f.shiftKey||f.ctrlKey||(f.stopPropagation(),p(a.value))};let u=[N("Allow","jp-mod-accept",()=>p("y")),N("Allow all in this cell","",()=>p("all")),N("Refuse","",()=>p(a.value,!0))];this.choices.replaceChildren(...d?u:[]),this.box.parentNode||this.node.replaceChildren(this.box,this.choices);let h=document.activeElement?.matches("input, textarea, [contenteditable=true]");l&&!h&&this.find(t)?.holdsKernel(t)&&requestAnimationFrame(()=>a.focus({preventScroll:!0}))}};function N(i,e,t){let o=g("button",`jp-mod-styled ${e}`,i);return o.onclick=({detail:n})=>n>1||t(),o}var U=require("@lumino/signaling");function F(i){return[...i.cells].filter(e=>e.type==="code")}function v({outputs:i}){return Array.from({length:i.length},(e,t)=>m(i.get(t)))}function G(i,e,t){let o=F(i),n=o.find(r=>r.id===e.cell);if(n)return n.sharedModel.getSource().trim()||n.sharedModel.setSource(e.source),n.id;let s=o.filter(r=>!t.has(r.id)&&r.sharedModel.getSource()===e.source);return s[0]&&s.length===1&&!Se(i)?s[0].id:(i.sharedModel.addCell({id:e.cell,cell_type:"code",source:e.source}),e.cell)}function Se(i){return i.nbformat>4||i.nbformatMinor>=5}function Q(i,e){let t=v(i).filter(o=>o?.run===e);return t.length>0&&t.every(o=>o?.role==="final")}function X(i,e,t){let o=e.ended&&e.holdsKernel,n=v(i).filter(s=>o||s?.run===e.id);return n.length===t.length&&t.every((s,r)=>K(n[r],s))}function K(i,e){let t=m(e);return!i||!t?i===t:i.slot===t.slot&&i.version>=t.version}function Y(i,e,t,o){let n=v(i),s=n.flatMap((d,a)=>d?.run===e.id?[a]:[]),r=!n.some(d=>d?.request===e.request),l=r||e.ended&&e.holdsKernel||s.length===n.length;if(l&&(i.trusted=!0),!o&&!e.ended&&!r&&s.every((d,a)=>Oe(n[d],t[a])))t.forEach((d,a)=>{let c=s[a];c===void 0?i.outputs.add(d):K(n[c],d)||i.outputs.set(c,d)});else{let d=l?[]:i.outputs.toJSON().filter((a,c)=>!s.includes(c));d.splice(s[0]??d.length,0,...t),V(i,d)}}function Oe(i,e){return!!e&&i?.slot===m(e)?.slot}function q(i,e,t){let o=r=>!!r&&r.role!=="final"&&e(r.run);if(!v(i).some(o))return;let n=[],s=i.outputs.toJSON().flatMap(r=>{let l=m(r);if(!o(l))return[r];l.epitaph&&n.push({output_type:"display_data",data:{"text/plain":t??l.epitaph},metadata:{}});let d={[E]:{...l,role:"final"}};return l.role==="body"?[{...r,metadata:d}]:[]});V(i,[...s,...n])}function V(i,e){let t=v(i),o=(r,l)=>t[l]?.role===m(r)?.role&&!!t[l]&&K(t[l],r),n=e.findIndex((r,l)=>!o(r,l)),s=n<0?e.length:n;s===0&&i.outputs.clear(!1),i.sharedModel.updateOutputs(s,i.sharedModel.outputs.length,e.slice(s))}var Z=require("@jupyterlab/apputils"),ee=require("@jupyterlab/coreutils"),S=require("@jupyterlab/services");var te="kernel_info_request",je=750,H=ee.PageConfig.getOption("untracked_message_types").includes(te),M=class{constructor(e,t){this.kernel=e;this.isPython=t;this.usualInterrupt=e.interrupt.bind(e),e.interrupt=()=>this.interrupt()}kernel;isPython;lastError="";usualInterrupt;async ask(e){let{kernel:t}=this;if(t.isDisposed||t.status==="dead")return null;let o=t.status==="unknown"||!H,s={...S.KernelMessage.createMessage({msgType:te,channel:"shell",session:t.clientId,content:{},metadata:{truffle:{...e,protocol:2,restate:o}}}),channel:"control"},r=t.sendControlMessage(s,!0,!0),l=await new Promise(d=>{r.onReply=({content:a})=>d(a.truffle??{}),r.done.catch(()=>d(null))});return l?.error&&l.error!==this.lastError&&(this.lastError=l.error,Z.Notification.warning(l.error,{autoClose:!1})),l}async askOrInterrupt(e,t){await this.askInTime(e)===void 0&&t()&&await this.usualInterrupt()}async interrupt(){let{kernel:e}=this;if(!(e.connectionStatus==="connected"&&this.isPython()?await this.askInTime({type:"ping"}):void 0)?.interrupts)return this.usualInterrupt();e.hasPendingInput=!1,await this.ask({type:"interrupt"})}async askInTime(e){let t=this.ask(e),o=()=>Promise.race([t,new Promise(s=>setTimeout(s,je))]),n=Promise.all([this.serverAnswers(),o()]).then(async([s])=>{let r=await o();return s?r:null});return Promise.race([t,n])}async reconnectIfLost(){let e=()=>this.kernel.connectionStatus!=="connected"&&!this.kernel.isDisposed;e()&&await this.serverAnswers()&&e()&&await this.kernel.reconnect().catch(()=>{})}serverAnswers(){let{id:e,serverSettings:t}=this.kernel;return S.KernelAPI.getKernelModel(e,t).then(Boolean,()=>!1)}};var oe=1200,O=class{constructor(e,t,o){this.findCell=e;this.isShared=t;this.onSettled=o;this.giveWay()}findCell;isShared;onSettled;facts;request="";ending=!1;outdated=!0;slots=new Map;isOwn=!1;watched;painting=!1;quietAt=0;timer=0;get cell(){return this.facts&&this.findCell(this.facts.cell)}update(e){let t=m(e),o=t&&this.slots.get(t.slot);t&&!(o&&(m(o)?.version??0)>t.version)&&this.slots.set(t.slot,e)}take(e){if(this.facts?.ended)return;let t=[...this.slots.values()];this.slots.clear(),[...e.outputs,...t].forEach(o=>this.update(o)),this.facts=e,this.outdated=!1}show(){let{cell:e,facts:t}=this;if(clearTimeout(this.timer),!e||!t||this.ending&&!t.ended)return;this.watch(e);let o=t.ended?t.outputs:this.liveOutputs();if(!X(e,t,o)){let n=this.isOwn?0:this.quietAt-performance.now();if(n<=0&&(this.painting=!0,Y(e,t,o,this.isShared),this.painting=!1),n>0||t.ended&&this.isShared){this.timer=window.setTimeout(()=>this.show(),n>0?n:oe);return}}t.holdsKernel&&!t.ended?e.executionState!=="running"&&(e.executionState="running"):(t.holdsKernel||e.executionState!=="running")&&(e.executionCount=t.count,e.executionState="idle"),t.ended&&this.onSettled()}dispose(){clearTimeout(this.timer),this.watch(void 0)}liveOutputs(){let e=[...this.slots.values()],t=(o,n)=>n>0&&m(o)?.role==="controls";return this.isShared?[...e.filter(t),...e.filter((o,n)=>!t(o,n))]:e}watch(e){e!==this.watched&&(this.watched?.outputs?.changed.disconnect(this.giveWay),e?.outputs.changed.connect(this.giveWay),this.watched=e)}giveWay=()=>{this.isShared&&!this.painting&&(this.quietAt=performance.now()+oe*(1+Math.random()/2))}};var Te=1500,Re="This output was copied from a cell that was running.";function _e({header:i,content:e}){return i.msg_type!=="update_display_data"||!m(e)}var j=class{constructor(e){this.panel=e;Promise.all([e.context.ready,e.sessionContext.ready]).then(()=>this.start())}panel;link;ended=new U.Signal(this);runs=new Map;finished=new Set;seenLive=new Set;sent={};restoring=!0;listing;listAgain=!1;get mayHaveRuns(){return H&&this.isPython?!0:this.cells.some(e=>v(e).some(Boolean))}get isPython(){return["python",""].includes(this.panel.context.model.defaultKernelLanguage)}follows(e){return this.runs.has(e)}holdsKernel(e){let t=this.runs.get(e);return!!t?.facts?.holdsKernel&&!t.ending}stop(e,{kills:t}){this.link?.askOrInterrupt({type:"stop",run:e,kills:t},()=>this.holdsKernel(e))}start(){let{panel:e}=this;if(e.isDisposed)return;let{context:t,sessionContext:o}=e;o.kernelChanged.connect(this.connect,this),o.iopubMessage.connect(this.receive,this),o.connectionStatusChanged.connect(this.noteConnection,this),o.statusChanged.connect(this.noteStatus,this),t.saveState.connect(this.noteSave,this),t.model.cells.changed.connect(this.noteCells,this);let n=!1,s=setInterval(()=>{let r=this.runs.size>0&&this.link?.kernel.connectionStatus!=="connected";r&&n&&this.link?.reconnectIfLost(),n=r},Te);e.disposed.connect(()=>{clearInterval(s);for(let r of this.runs.keys())this.finish(r);U.Signal.clearData(this)}),this.connect()}connect(){let e=this.panel.sessionContext.session?.kernel;e&&e===this.link?.kernel||((this.link||!e)&&this.forgetKernel(),this.link=e?new M(e,()=>this.isPython):void 0,e?.anyMessage.connect(this.noteSent,this),this.noteConnection())}noteConnection(){for(let e of this.runs.values())e.outdated=!0;this.listing=void 0,this.link?.kernel.connectionStatus==="connected"&&this.mayHaveRuns&&this.list()}noteStatus(e,t){["restarting","autorestarting","terminating","dead"].includes(t)&&this.forgetKernel()}forgetKernel(){for(let[e,t]of this.runs)t.facts?.holdsKernel&&t.cell&&(t.cell.executionState="idle"),this.finish(e);this.listing=void 0,this.buryTheDead()}noteSent(e,{msg:t,direction:o}){if(o!=="send"||t.header.msg_type!=="execute_request")return;let n=t.metadata.cellId;if(typeof n=="string"){this.sent[n]=t.header.msg_id;for(let[s,r]of this.runs)r.facts?.cell===n&&this.finish(s)}}noteSave(e,t){if(t==="completed"&&this.runs.size+this.finished.size){let o=[...this.finished];this.link?.ask({type:"saved",notebook:this.notebookId,finished:o})}}noteCells(){setTimeout(()=>{if(!(this.panel.isDisposed||this.restoring)){for(let e of this.runs.values())e.show();this.buryTheDead()}})}receive(e,t){let{content:o,header:n,parent_header:s}=t,r="msg_id"in s?s.msg_id:"",l=m(o);if(l&&n.msg_type.endsWith("display_data")){if(this.finished.has(l.run))return;let a=!this.runs.has(l.run),c=this.runs.get(l.run)??this.add(l.run);if(this.seenLive.add(l.run),l.protocol!==2){a&&this.list();return}c.request=r,c.isOwn="session"in s&&s.session===this.link?.kernel.clientId,a&&this.isShared&&this.link?.kernel.registerMessageHook(r,_e);let{data:p,metadata:u}=o;l.role==="final"?c.ending=!0:c.update({output_type:"display_data",data:p,metadata:u}),c.show(),(a||c.ending)&&this.list();return}let d=[...this.runs.values()].filter(a=>a.request===r);if(n.msg_type==="clear_output")for(let a of d)a.ending||=a.facts?.holdsKernel??!1;else n.msg_type==="status"&&"execution_state"in o?o.execution_state==="idle"&&d.length&&this.list():n.msg_type==="execute_input"&&this.runs.size&&"session"in s&&s.session!==this.link?.kernel.clientId&&this.list()}list(){if(this.listAgain=!!this.listing,this.listing)return;let e=this.listing=this.catchUp().finally(()=>{this.listing===e&&(this.listing=void 0,this.listAgain&&this.list())})}async catchUp(){let e=[...this.runs.keys()],t=await this.link?.ask({type:"list",notebook:this.notebookId,sent:this.sent});if(!t||t.error||this.panel.isDisposed)return;let o=t.runs??[];for(let r of e)o.some(l=>l.id===r)||this.finish(r);let n=new Set(o.map(r=>r.cell)),s=o.filter(r=>!this.finished.has(r.id));await Promise.all(s.map(r=>this.catchUpWith(r,n))),!this.panel.isDisposed&&(this.restoring=!1,this.buryTheDead())}async catchUpWith(e,t){let o=this.runs.get(e.id)??this.add(e.id);o.request=e.request,e.ended&&this.seenLive.delete(e.id)&&this.ended.emit(e),e.ended||this.seenLive.add(e.id);let n=this.findCell(e.cell),s=o.outdated&&o.facts;if(e.ended&&n&&Q(n,e.id)&&!s&&!this.isShared)this.finish(e.id);else if(o.outdated||e.ended){let r=(await this.link?.ask({type:"fetch",run:e.id}))?.run;if(!r||this.runs.get(e.id)!==o)return;this.restoring&&r.restorable&&!this.isShared&&(r.cell=G(this.panel.context.model,r,t)),o.take({...r,cell:o.facts?.cell??r.cell}),o.show()}}add(e){let t=n=>this.findCell(n),o=new O(t,this.isShared,()=>this.finish(e));return this.runs.set(e,o),o}finish(e){this.runs.get(e)?.dispose(),this.runs.delete(e),this.finished.add(e)}buryTheDead(){for(let e of this.cells)q(e,t=>(this.runs.get(t)?.facts?.cell??e.id)!==e.id,Re),q(e,t=>!this.runs.has(t))}findCell(e){return this.cells.find(t=>t.id===e)}get cells(){return this.panel.isDisposed?[]:F(this.panel.context.model)}get isShared(){return!!this.panel.context.model.collaborative}get notebookId(){return this.panel.sessionContext.session?.id??""}};var Pe=/^\s*%%(shell|agent)(?=\s|$)/,Ae={shell:"text/x-sh",agent:"text/x-ipythongfm"};function ne(i){let e=new WeakSet,t=n=>{let s,r=()=>{if(n.isDisposed)return;let l=s;s=Ae[Pe.exec(n.sharedModel.getSource())?.[1]??""],(s||l)&&(n.mimeType=s??i.codeMimetype)};e.add(n),n.sharedModel.changed.connect((l,d)=>d.sourceChange&&r()),n.mimeTypeChanged.connect(()=>queueMicrotask(r)),r()},o=()=>{for(let n of i.model?.cells??[])n.type==="code"&&!e.has(n)&&t(n)};i.model?.cells.changed.connect(()=>queueMicrotask(o)),o()}var le=require("@jupyterlab/coreutils");var Ee=`
[\u2026]
`;function b(i){return i.type==="code"}function ie(i,{chosen:e,above:t,own:o}){let n=[...i.cells],s=n.findIndex(({id:c})=>c===o),r=n.slice(0,Math.max(s,0)).filter(b).reverse(),l=[...n.filter(({id:c})=>e.includes(c)),...r.slice(0,t)],d={chars:4e6},a=new Map(l.map(c=>[c,b(c)?Ne(c,d):[]]));return n.map(c=>{let p=c.sharedModel.getSource(),u=Math.floor(1e6/n.length),h=a.has(c)?Math.max(u,5e5):u,f=b(c)?c.outputs.length:0;return{id:c.id,kind:c.type,source:p.slice(0,h),whole:p.length<=h,count:b(c)?c.executionCount:null,output_count:f,failed:b(c)&&f>0&&c.outputs.get(f-1).type==="error",outputs:a.get(c)??null}})}function Ne({outputs:i},e){let t=(l,d)=>{let c=Array.isArray(l)&&!d.endsWith("json")?l.join(d==="traceback"?`
`:""):l,p=typeof c=="string",u=p&&!d.startsWith("image/")?Le(c):c,h=JSON.stringify(u??null).length;return h>e.chars?p?"":{}:(e.chars-=h,u)},o=l=>{let{data:d,text:a,traceback:c,evalue:p}=l,u=Object.entries(d??{}).map(([h,f])=>[h,t(f,h)]);return{...l,...d&&{data:Object.fromEntries(u)},...a&&{text:t(a,"text")},...p&&{evalue:t(p,"text")},...c&&{traceback:[t(c,"traceback")]}}},n=[...Array(i.length).keys()],s=n.splice(10,i.length-20),r=n.map(l=>o(i.get(l).toJSON()));if(s.length){let l=`[${s.length} more outputs]
`;r.splice(10,0,{output_type:"stream",name:"stdout",text:l})}return r}function Le(i){return i.length<=1e5?i:i.slice(0,1e5/2)+Ee+i.slice(-1e5/2)}var x="truffle_changes",Fe=8e6,Ke=["trusted","collapsed","scrolled","execution"];function re(i,e){let t=qe(i,e);if("refused"in t)return t;if(e.mark??e.unmark){let s=i.getMetadata(x),r=(Array.isArray(s)?s:[]).filter(l=>l!==e.mark&&l!==e.unmark);e.mark&&r.push(e.mark),r.length?i.setMetadata(x,r):i.deleteMetadata(x)}let{back:o}=t;if(se(o))return t;if(o?.action!=="insert"&&o?.action!=="convert")return{};let n={...o,cell:{...o.cell,outputs:[]}};return se(n)?{back:n,bare:!0}:{}}function se(i){return new Blob([JSON.stringify(i)]).size<=Fe}function qe(i,e){let{id:t}=e,o=[...i.cells],n=o.findIndex(a=>a.id===t),s=o[n];if(e.action==="insert"){if(s)return{refused:"present"};let a=o.map(f=>f.id),c=[e.after??"",...e.orAfter??[]].find(f=>a.includes(f)),p=e.after===null||e.orAfter?0:o.length,u=c===void 0?p:a.indexOf(c)+1,h=i.sharedModel.insertCell(u,{...e.cell,id:t});return{back:{action:"delete",id:t,expect:h.getSource()}}}if(!s)return{refused:"missing"};if(s.sharedModel.getSource()!==e.expect)return{refused:"changed"};if(e.action==="show")return b(s)?Ue(s,e):{refused:"changed"};if(He(s,e.action))return{refused:"locked"};if(e.action==="replace")return s.sharedModel.setSource(e.source),{back:{action:"replace",id:t,expect:e.source,source:e.expect}};let r=s.toJSON();if(e.action==="convert"){if(s.type!==e.expectKind)return{refused:"changed"};let a=Object.entries(r.metadata).filter(([h])=>!Ke.includes(h)),c={...Object.fromEntries(a),...e.cell.metadata};i.sharedModel.deleteCell(n);let p=i.sharedModel.insertCell(n,{...e.cell,id:t,metadata:c}),u={expect:p.getSource(),expectKind:p.cell_type};return{back:{action:"convert",id:t,...u,cell:r}}}let[l=null,...d]=o.slice(0,n).map(a=>a.id).reverse();return i.sharedModel.deleteCell(n),{back:{action:"insert",id:t,after:l,orAfter:d,cell:r}}}function He(i,e){let t=o=>i.getMetadata(o)===!1;return t("editable")||e==="delete"&&t("deletable")}function Ue(i,e){let{id:t,expect:o,expectCount:n,count:s}=e;if(n!==void 0&&i.executionCount!==n)return{refused:"run"};let{executionCount:r,trusted:l}=i,d={outputs:i.outputs.toJSON(),count:r,trusted:l};return i.outputs.clear(!1),i.trusted=e.trusted,i.sharedModel.updateOutputs(0,i.sharedModel.outputs.length,e.outputs),n===void 0&&i.executionState!=="running"&&(i.executionCount=null,i.executionState="running",i.executionState="idle"),i.executionCount=s,{back:{action:"show",id:t,expect:o,expectCount:s,...d}}}var De="truffle_ring",Be=3e3;function ae(i,e){let{panel:t}=i,{sessionContext:o}=t,n=Promise.resolve(!0),s=()=>{let{context:u}=t;return u.model.collaborative?Promise.resolve(!0):u.contentsModel?.writable?(n=n.then(()=>u.save()).then(()=>!0,()=>!1),Promise.race([n,new Promise(h=>setTimeout(h,Be,!1))])):Promise.resolve(!1)},r=async u=>{let{model:h}=t.context;if(u.action!=="read"){let f=re(h,u);return"refused"in f?f:{...f,unsaved:!await s()}}return{path:D(t),open:e.filter(()=>!0).map(D),cells:ie(h,u),marks:h.getMetadata(x)??[]}},l=async u=>{let{link:h}=i,f=await h?.ask({type:"take",errand:u});if(!f?.errand)return;let y;try{y=await r(f.errand)}catch(w){y={error:String(w)}}await h?.ask({type:"done",errand:u,answer:y})},d=(u,{header:h,content:f})=>{if(h.msg_type!==De||t.isDisposed)return;let{errand:y,pages:w}=f;w.includes(i.link?.kernel.clientId??"")&&l(y)},a=new WeakSet,c=()=>{let u=o.session?.kernel;if(!u||a.has(u))return;a.add(u);let h=u.requestExecute.bind(u);u.requestExecute=(f,y,w)=>{let ye=o.session?.id??"",ve={protocol:2,notebook:ye,path:D(t)};return h(f,y,{...w,truffle_page:ve})}},p=()=>{i.mayHaveRuns&&i.link?.ask({type:"leaving"})};c(),o.kernelChanged.connect(c),o.iopubMessage.connect(d),window.addEventListener("pagehide",p),t.disposed.connect(()=>{p(),window.removeEventListener("pagehide",p),o.kernelChanged.disconnect(c),o.iopubMessage.disconnect(d)})}function D({context:i}){return`${le.PageConfig.getOption("serverRoot")}/${i.localPath}`}var ce=require("@lumino/widgets");var de=1e3,We="No jobs. Start one with %%shell --bg. Kept jobs show here once the kernel has loaded truffle_magic.",R=class extends ce.Widget{constructor(t,o){super();this.followers=t;this.goTo=o;this.id="truffle-jobs",this.title.caption="Jobs",this.node.append(g("h2","","Jobs"),this.empty)}followers;goTo;sections=new Map;empty=g("p","truffle-jobs-empty",We);timer=0;onAfterShow(){this.refresh(),this.timer=window.setInterval(()=>document.hidden||this.refresh(),de)}onBeforeHide(){clearInterval(this.timer)}refresh(){for(let[t,o]of this.sections)this.followers.has(t)||(o.node.remove(),this.sections.delete(t));for(let t of this.followers){let o=this.sections.get(t)??new B(t,this.goTo);this.sections.set(t,o),o.node.parentNode||this.node.append(o.node),o.refresh().then(()=>{this.empty.hidden=[...this.sections.values()].some(({node:n})=>!n.hidden)})}}},B=class{constructor(e,t){this.follower=e;this.goTo=t;this.node.hidden=!0}follower;goTo;heading=g("h3","");list=g("ul","");node=g("section","",this.heading,this.list);rows=new Map;askedAt=-1/0;async refresh(){if(performance.now()-this.askedAt<10*de)return;this.askedAt=performance.now();let t=(await(this.follower.mayHaveRuns?this.follower.link:void 0)?.ask({type:"jobs"}))?.jobs??[];this.askedAt=-1/0,this.heading.textContent=this.follower.panel.title.label,this.node.hidden=!t.length;for(let[o,n]of this.rows)t.some(s=>s.name===o)||(n.node.remove(),this.rows.delete(o));t.forEach((o,n)=>{let s=this.rows.get(o.name)??new W(this.follower,this.goTo);this.rows.set(o.name,s),s.show(o);let r=this.list.children[n]??null;r!==s.node&&this.list.insertBefore(s.node,r)})}},W=class{constructor(e,t){this.follower=e;this.goTo=t}follower;goTo;title=g("button","truffle-job-title");facts=g("div","truffle-job-facts");lastLine=g("div","truffle-job-line");stop=g("button","jp-mod-styled");log=g("button","jp-mod-styled","Log");node=g("li","",this.title,this.facts,this.lastLine,this.stop,this.log);show({name:e,title:t,facts:o,lastLine:n,look:s,button:r,cell:l}){let{follower:d}=this;this.node.className=`truffle-job truffle-job-${s}`,T(this.title,`${e}  ${t}`),T(this.facts,o),T(this.lastLine,n),T(this.stop,r?.label??""),this.stop.hidden=!r,this.title.title=l?"Go to its cell":"Open its log",this.title.onclick=()=>l?this.goTo(d,l):void this.openLog(e),this.log.onclick=()=>{this.openLog(e)},this.stop.onclick=()=>{d.link?.ask({type:"stopJob",job:e,kills:!!r?.kills})}}async openLog(e){let t=(await this.follower.link?.ask({type:"log",job:e}))?.log;if(t===void 0)return;let o=URL.createObjectURL(new Blob([t],{type:"text/plain;charset=utf-8"}));window.open(o),setTimeout(()=>URL.revokeObjectURL(o),6e4)}};function T(i,e){i.textContent!==e&&(i.textContent=e)}var J=".truffle-tail";function ue(i){let e=new WeakMap,t=n=>n.scrollHeight-n.clientHeight,o=({target:n})=>{if(!(n instanceof Element)||!n.matches(J))return;let s=n.closest(".jp-OutputArea-child");if(!s||s.querySelectorAll(J).length>1||(e.get(s)?.disconnect(),e.delete(s),n.scrollTop>-2))return;let r=t(n)+n.scrollTop,l=new MutationObserver(()=>{let d=s.querySelector(J);d&&(d.scrollTop=r-t(d))});l.observe(s,{childList:!0,subtree:!0}),e.set(s,l)};i.addEventListener("scroll",o,{capture:!0,passive:!0})}var pe=`.jp-OutputArea button.truffle-stop.jp-mod-styled,
.truffle-choices button.jp-mod-styled,
.truffle-job button.jp-mod-styled {
  height: 28px;
  line-height: 28px;
  letter-spacing: normal;
  background: var(--jp-layout-color2);
  color: var(--jp-ui-font-color1);
  cursor: pointer;
}

.jp-OutputArea button.truffle-stop:focus-visible,
.truffle-choices button:focus-visible,
.truffle-job button:focus-visible {
  outline: 2px solid var(--jp-brand-color1);
}

/* The boxes belong below the output, wherever their slots are. */
.jp-OutputArea:has(.truffle-question, label.truffle-steering) {
  display: flex;
  flex-direction: column;
}

.jp-OutputArea-child:has(.truffle-question) {
  order: 1;
}

.jp-OutputArea-child:has(label.truffle-steering) {
  order: 2;
}

/* Of two empty boxes, the wrong one would get the answer. */
.jp-OutputArea:has(.truffle-question) label.truffle-steering:has(:placeholder-shown:not(:focus)) {
  display: none;
}

.truffle-choices {
  display: flex;
  flex-wrap: wrap;
  gap: 8px;
  padding: 2px;
}

.truffle-choices button.jp-mod-styled.jp-mod-accept {
  background: var(--jp-accept-color-normal, var(--jp-brand-color1));
  color: white;
}

label.truffle-steering,
.truffle-question {
  display: flex;
  align-items: baseline;
  padding: 4px 0;
  white-space: pre-wrap;
}

label.truffle-steering input,
.truffle-question input {
  flex: 1;
  min-height: 24px;
  box-shadow: 0 0 0 1px var(--jp-border-color1);
}

label.truffle-steering input {
  margin: 0 0.25em;
  padding: 0 0.25em;
  border: none;
  background: inherit;
  color: var(--jp-content-font-color1);
  font: inherit;
}

label.truffle-steering input::placeholder,
.truffle-question input::placeholder {
  color: var(--jp-ui-font-color2);
  opacity: 1;
}

/* The page that ran the cell may have been asked in JupyterLab's own way as well. */
.jp-OutputArea:has(.jp-Stdin) :is(.truffle-question, .truffle-choices) {
  display: none;
}

#truffle-jobs {
  min-width: var(--jp-sidebar-min-width, 250px);
  overflow-y: auto;
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}

#truffle-jobs :is(h2, h3, .truffle-jobs-empty) {
  margin: 0;
  padding: 8px 12px;
  font-size: inherit;
}

#truffle-jobs h2 {
  font-size: var(--jp-ui-font-size0);
  letter-spacing: 1px;
  text-transform: uppercase;
  border-bottom: 1px solid var(--jp-border-color2);
}

#truffle-jobs ul {
  margin: 0;
  padding: 0;
  list-style: none;
}

#truffle-jobs [hidden] {
  display: none;
}

.truffle-job {
  padding: 6px 12px 8px 9px;
  border-top: 1px solid var(--jp-border-color2);
  border-left: 3px solid var(--jp-border-color1);
}

.truffle-job-running {
  border-left-color: var(--jp-brand-color1);
}

.truffle-job-failed {
  border-left-color: var(--jp-error-color1);
}

.truffle-job-title,
.truffle-job-line {
  display: block;
  width: 100%;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: pre;
  font-family: var(--jp-code-font-family);
}

.truffle-job-title {
  padding: 0;
  border: 0;
  background: none;
  color: var(--jp-content-link-color);
  text-align: left;
  cursor: pointer;
}

.truffle-job-facts {
  margin: 2px 0;
  color: var(--jp-ui-font-color2);
}

.truffle-job-failed .truffle-job-facts {
  color: var(--jp-error-color1);
}

.truffle-job button.jp-mod-styled {
  margin: 4px 6px 0 0;
}
`;var fe="truffle:show-jobs";function $e(i,e,t,o){let n=new Set,s=z(a=>[...n].find(c=>c.follows(a)));document.head.append(g("style","",pe)),t.addFactory(s);let r=({panel:a},c)=>{if(a.isDisposed)return;i.shell.activateById(a.id);let p=a.content.widgets.findIndex(({model:u})=>u.id===c);p<0||(a.content.activeCellIndex=p,a.content.scrollToItem(p))},l=a=>{let c=new j(a);n.add(c),a.disposed.connect(()=>n.delete(c)),a.content.rendermime.addFactory(s),c.ended.connect((p,u)=>ze(c,u,r)),ae(c,e),ne(a.content),ue(a.content.node)};e.forEach(l),e.widgetAdded.connect((a,c)=>l(c));let d=new R(n,r);d.title.icon=me.terminalIcon,i.shell.add(d,"right",{rank:900}),i.commands.addCommand(fe,{label:"Show Jobs",execute:()=>i.shell.activateById(d.id)}),o?.addItem({command:fe,category:"Truffle Magic"})}function ze(i,{notice:e,cell:t},o){let{panel:n}=i,s=n.content.widgets.find(({model:p})=>p.id===t)?.node,[r,l]=[s?.getBoundingClientRect(),n.node.getBoundingClientRect()],d=n.isVisible&&!!r&&r.bottom>l.top&&r.top<l.bottom;if(!e||d&&document.hasFocus())return;let a=`${n.title.label}: ${e}`,c=[{label:"Show",callback:()=>o(i,t)}];_.Notification.info(a,{autoClose:!1,actions:c}),!document.hasFocus()&&window.Notification?.permission==="granted"&&new window.Notification(a)}var Ge={id:"truffle_magic:companion",description:"Keeps Truffle Magic's cells live through a reload, and lists their jobs.",autoStart:!0,requires:[he.INotebookTracker,ge.IRenderMimeRegistry],optional:[_.ICommandPalette],activate:$e},Qe=Ge;

    return () => module.exports;
  },
};
})();
